"""Small inputs for tests of the command line."""


def write_run_command(directory):
    """Write two users' predictions and ground truth to `directory`, and return the arguments that evaluate them."""
    predictions = directory / "p.csv"
    truth = directory / "t.csv"
    predictions.write_text("who,type,items\n1,orders,5 6\n2,orders,7\n")
    truth.write_text("who,type,item\n1,orders,6\n2,orders,8\n")
    return ["run", "--predictions", str(predictions), "--truth", str(truth), "--columns", "user=who"]
