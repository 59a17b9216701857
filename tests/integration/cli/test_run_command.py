import pytest

from receval.cli.commands import task
from receval.errors import GateFailed
from tests.support.cli_inputs import write_run_command


@pytest.fixture
def run_command(tmp_path):
    return write_run_command(tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--truth", "nowhere.csv"], "no file, directory or table"),
        (["--columns", "user=whom,item=item"], 'found no user column named "whom"'),
        (["--gate", "ordres.recall@20>0"], "the objectives are orders"),
    ],
)
def test_run_exits_2_on_invalid_input(cli, run_command, tmp_path, flags, message):
    exit_status, output, errors = cli(*run_command, *flags, "--output", tmp_path / "runs")
    assert (exit_status, output) == (2, "")
    assert message in errors
    assert "Traceback" not in errors
    assert {path.name for path in tmp_path.glob("runs/*")} <= {"attempts"}


def test_task_raises_no_system_exit(run_command, capsys):
    task(["--version"])
    with pytest.raises(GateFailed):
        task([*run_command, "--metrics", "mrr", "--gate", "mrr>0.9"])
    assert "Score: 0.3000" in capsys.readouterr().out


def test_status_rejects_an_empty_date(cli, tmp_path):
    assert "2027-01-31" in cli("status", tmp_path, "--date", "")[2]
