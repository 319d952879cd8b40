# For Ray's launcher on AWS: `ray up cluster.yaml`. Fill in every value in <angle brackets> first.
# The nodes have no public address, so run the launcher from inside the VPC or over a VPN.
#
# <security-group> must allow all traffic from itself, and ports 22 and 8000 from your own network only. Without one,
# Ray makes a group that opens SSH to the whole internet.
# <ami> is Ubuntu 22.04 or later with Docker, an NFS client, NVIDIA's container toolkit and driver 580 or later.
# Without one, Ray picks an image that is older than these GPUs.
cluster_name: mmsign
max_workers: 12
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: <registry>/mmsign:0.2.0 # Built from deploy/Dockerfile.
  container_name: mmsign
  run_options: ["--volume /shared:/shared", "--env MMSIGN_HOME=/shared/mmsign"]

# Shared storage: /shared/mmsign for the keys folder, /shared/data for checkpoints, archives and features.
# The signer store itself needs PostgreSQL: set MMSIGN_DATABASE_URL where you run `mmsign serve`.
initialization_commands:
  - sudo mkdir -p /shared
  - mountpoint -q /shared || sudo mount -t nfs4 <file-system-dns-name>:/ /shared
  # The image runs as user 1000, in group 100.
  - sudo install -d -o 1000 -g 100 -m 700 /shared/mmsign /shared/data

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 }
    node_config:
      InstanceType: m6i.xlarge
      ImageId: <ami>
      SubnetIds: [<private-subnet>]
      SecurityGroupIds: [<security-group>]
      BlockDeviceMappings: [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 150, Encrypted: true } }]
      IamInstanceProfile: { Name: <profile-with-autoscaler-and-s3-rights> }
  gpu:
    min_workers: 0
    max_workers: 4
    resources: { CPU: 16, GPU: 1 }
    node_config:
      InstanceType: g6.4xlarge
      ImageId: <ami>
      SubnetIds: [<private-subnet>]
      SecurityGroupIds: [<security-group>]
      BlockDeviceMappings: [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 150, Encrypted: true } }]
      IamInstanceProfile: { Name: <profile-with-s3-rights> }
  serving:
    min_workers: 2
    max_workers: 8
    resources: { CPU: 4, serving: 1 }
    node_config:
      InstanceType: c6i.xlarge
      ImageId: <ami>
      SubnetIds: [<private-subnet>]
      SecurityGroupIds: [<security-group>]
      BlockDeviceMappings: [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 150, Encrypted: true } }]
      IamInstanceProfile: { Name: <profile-with-s3-rights> }

# The image has everything, with kernels for the processor that built it. Another kind compiles its own here, once.
setup_commands: [mmsign compile]
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
