from tests.support.manual import README, run_python_examples


def test_readme_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_examples(README)
