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
      ImageId: &image CHANGE-ME-ami  # Ubuntu with Python 3.11 or later, NVIDIA's driver and an NFS client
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
      NetworkInterfaces: *network
head_node_type: head

file_mounts:
  ~/gtmn: .
  ~/.ray/auth_token: ~/.ray/auth_token  # make it with `ray get-auth-token --generate`
rsync_exclude: ["**/.git"]
rsync_filter: [".gitignore"]

setup_commands:
  - sudo mkdir -p /shared && (mountpoint -q /shared || sudo mount -t nfs4 CHANGE-ME-file-server:/ /shared)
  - ~/gtmn/scripts/setup
  - grep -q gtmn/.venv ~/.profile || echo 'export PATH=~/gtmn/.venv/bin:$PATH RAY_AUTH_MODE=token' >> ~/.profile

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
