# For Ray's launcher on AWS: `ray up cluster.yaml`. Fill in every value in <angle brackets> first.
# The nodes have no public address, so run the launcher from inside the VPC or over a VPN.
cluster_name: mmsign
max_workers: 12
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true
  cache_stopped_nodes: false
  security_group:
    # Ray adds one rule of its own, for traffic between the cluster's nodes.
    GroupName: mmsign
    IpPermissions:
      - { IpProtocol: tcp, FromPort: 22, ToPort: 22, IpRanges: [{ CidrIp: 10.0.0.0/16 }] }
      - { IpProtocol: tcp, FromPort: 8000, ToPort: 8000, IpRanges: [{ CidrIp: 10.0.0.0/16 }] }

auth:
  ssh_user: ubuntu

docker:
  image: <registry>/mmsign:0.1.0 # Built from deploy/Dockerfile.
  container_name: mmsign
  run_options: ["--volume /shared:/shared", "--env MMSIGN_HOME=/shared/mmsign"]

# Shared storage for the keys folder and checkpoints. Archives and features can be on it, or on S3.
initialization_commands:
  - sudo mkdir -p /shared
  - mountpoint -q /shared || sudo mount -t nfs4 <file-system-dns-name>:/ /shared

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 }
    node_config:
      InstanceType: m6i.xlarge
      SubnetIds: [<private-subnet>]
      IamInstanceProfile: { Name: <profile-with-autoscaler-and-s3-rights> }
  gpu:
    min_workers: 0
    max_workers: 4
    resources: { CPU: 16, GPU: 1 }
    node_config:
      InstanceType: g6.4xlarge
      SubnetIds: [<private-subnet>]
      IamInstanceProfile: { Name: <profile-with-s3-rights> }
  serving:
    min_workers: 2
    max_workers: 8
    resources: { CPU: 4, serving: 1 }
    node_config:
      InstanceType: c6i.xlarge
      SubnetIds: [<private-subnet>]
      IamInstanceProfile: { Name: <profile-with-s3-rights> }

# The image has everything.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
