"""The job for spark-submit. It takes the same arguments as the `receval` command.

spark-submit jobs/evaluate.py run conf/otto.toml
"""

from receval.cli import main

if __name__ == "__main__":
    main()
