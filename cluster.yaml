# A Ray cluster on AWS for `ray up`: a CPU head and GPU workers that scale to zero. See docs/cluster.md.
# It passes Ray's validator but has never been launched. Replace each value that starts with CHANGE-ME.
cluster_name: gtmn
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true  # no public addresses: reach the head over your VPN

auth:
  ssh_user: ubuntu

available_node_types:
  head:
    resources: {CPU: 8}
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: &image CHANGE-ME-ami  # Ubuntu with Python 3.11 or later and NVIDIA's driver
      IamInstanceProfile: {Name: CHANGE-ME-head-profile}  # the bucket, and starting workers
      NetworkInterfaces: &network
        - DeviceIndex: 0
          SubnetId: CHANGE-ME-subnet
          Groups: [CHANGE-ME-security-group]  # lets in its own members, and SSH from you
          AssociatePublicIpAddress: false
  gpu_worker:
    resources: {CPU: 8, GPU: 1}
    min_workers: 0
    max_workers: 4
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: CHANGE-ME-worker-profile}  # the bucket only
      NetworkInterfaces: *network
head_node_type: head

file_mounts:
  ~/gtmn: .
  ~/.ray/auth_token: ~/.ray/auth_token  # make it with `ray get-auth-token --generate`
rsync_exclude: ["**/.git"]
rsync_filter: [".gitignore"]

setup_commands:
  - ~/gtmn/scripts/setup
  - grep -q gtmn/.venv ~/.profile || echo 'export PATH=~/gtmn/.venv/bin:$PATH RAY_AUTH_MODE=token' >> ~/.profile
head_setup_commands:
  - ~/gtmn/.venv/bin/pip install --constraint ~/gtmn/constraints.txt boto3==1.45.12  # for the autoscaler and MLflow

head_start_ray_commands:
  # A job's driver runs on the head, and only the driver talks to MLflow.
  - >-
    curl --silent --fail http://127.0.0.1:5000/health || (MLFLOW_DISABLE_TELEMETRY=true setsid --fork
    mlflow server --host 127.0.0.1 --port 5000 --backend-store-uri sqlite:///$HOME/mlflow.db
    --artifacts-destination s3://CHANGE-ME-bucket/mlflow >> ~/mlflow.log 2>&1)
  - ray stop
  - >-
    MLFLOW_TRACKING_URI=http://127.0.0.1:5000 ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
