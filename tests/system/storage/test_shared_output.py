import shutil

import receval
from receval.schema.run import generate_run_id
from tests.support.nightly_shop import write_inputs
from tests.support.stores import list_files


def test_config_file_selects_its_job_and_its_primary_output(cli, tmp_path, on_viewfs, derby_output):
    output = f"{on_viewfs}/out"
    database = f"{{tables = 'eval', views = false, jdbc = {{url = '{derby_output['jdbc']['url']}'}}}}"
    shared_settings = write_inputs(tmp_path) + f"output = [{database}, '{output}']\n"
    web_config = tmp_path / "web.toml"
    web_config.write_text(shared_settings + "name = 'web'\ngates = ['score>=0.9']")
    email_config = tmp_path / "email.toml"
    email_config.write_text(shared_settings + "name = 'email'\ngates = ['score>=0.1']")
    date_option = ("--date", "2026-01-01")
    assert [cli("run", config, *date_option)[0] for config in (web_config, email_config)] == [3, 0]
    running_directory = tmp_path / "out" / "per_user" / f"run_id={generate_run_id('email')}"
    shutil.copytree(next(tmp_path.glob("out/per_user/*")), running_directory)

    assert [cli("status", config, *date_option)[0] for config in (web_config, email_config)] == [3, 0]
    assert cli("status", email_config, "--date", "2026-01-02")[0] == 2
    for command in ("status", "accept"):
        assert "Select one with --name" in cli(command, output, *date_option)[2]
    accept_output = cli("accept", web_config, *date_option)[1]
    runs = receval.history(output).groupby("name").first()
    web_id = runs.loc["web", "run_id"]
    email_id = runs.loc["email", "run_id"]
    assert web_id in accept_output
    assert runs["accepted"].to_dict() == {"web": True, "email": False}
    compare_output = cli("compare", web_config, email_config)[1]
    assert web_id in compare_output
    assert email_id in compare_output
    assert email_id not in cli("history", web_config, "--json")[1]

    dry_run_output = cli("prune", web_config, "--keep-days", 1, "--dry-run")[1]
    assert dry_run_output.startswith("Would remove the per-user rows of 1 runs")
    assert cli("prune", output, "--keep-days", 1, "--name", "wbe")[0] == 2
    assert cli("prune", web_config, "--keep-days", 1, "--abandoned-hours", 0)[1].splitlines() == [
        "Removed the per-user rows of 1 runs, and 0 abandoned runs.",
        f"  per-user rows: {web_id}",
    ]
    assert receval.load(output, name="email").per_user.count() == 4
    assert list_files(running_directory)
