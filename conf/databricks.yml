# A Databricks Asset Bundle that evaluates yesterday's recommendations every night, on serverless compute.
# Copy this file to the root of the project as databricks.yml, then: databricks bundle deploy
#
# For a database password, write password = "{{secrets/SCOPE/KEY}}" in the job's TOML file. receval reads it with
# dbutils.secrets, so the identity that runs the job needs READ permission on that scope.
bundle:
  name: receval

artifacts:
  receval:
    type: whl
    path: .
    build: python -m pip wheel --no-deps --wheel-dir dist .
    # Serverless compute caches a wheel by its version, so each deployment needs a new one.
    dynamic_version: true

resources:
  jobs:
    receval_nightly:
      name: receval nightly
      schedule:
        quartz_cron_expression: "0 0 4 * * ?"
        timezone_id: UTC
      environments:
        - environment_key: default
          spec:
            environment_version: "6"
            dependencies:
              - ./dist/*.whl
      tasks:
        - task_key: evaluate
          environment_key: default
          # Serverless would otherwise run a job whose gate failed again.
          disable_auto_optimization: true
          max_retries: 0
          python_wheel_task:
            package_name: receval
            # Returns on success, and raises on bad input or a failed gate.
            entry_point: receval-task
            parameters: ["run", "${workspace.file_path}/conf/nightly.toml", "--date", "yesterday"]
