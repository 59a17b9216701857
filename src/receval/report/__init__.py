"""Present a run in the terminal, as Markdown, as HTML and in MLflow.

`page.build_page` returns the report as an ordered list of blocks, which `text` and `html` render. Nothing here uses
Spark.
"""
