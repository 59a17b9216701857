"""The command line."""

from receval.cli.commands import main, task

__all__ = ["main", "task"]
