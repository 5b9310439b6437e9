# For `serve deploy serve/config.yaml` on a running Ray cluster; see docs/serving.md.
# The nodes need GTMN_API_KEY in their environment. Without it, only callers on the same node are answered.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
  request_timeout_s: 60
logging_config:
  enable_access_log: false

applications:
  - name: gtmn
    route_prefix: /
    import_path: gtmn.serve.app:build
    args:
      model: models:/CHANGE-ME/1  # to roll to another version, change it and deploy again
      tracking_uri: http://CHANGE-ME-mlflow-server:5000
      threads: 1
    deployments:
      - name: Endpoint
        ray_actor_options: {num_cpus: 1}
        autoscaling_config: {min_replicas: 2, max_replicas: 8, target_ongoing_requests: 24}
