# From the repository's root: docker build -f deploy/Dockerfile -t mmsign:0.2.0 .
# CUDA 13, as torch is built for. GPU nodes need driver 580 or later.
FROM rayproject/ray:2.61.0-py312-cu130

COPY --chown=ray . /tmp/mmsign
RUN pip install --no-cache-dir "/tmp/mmsign[cuda13,postgres]" && rm -rf /tmp/mmsign \
    && mmsign compile

# Serve's controller and proxies read these when they start, before any application exists.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=mmsign.serving.http.proxy_limits.middlewares \
    RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD=0 \
    RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP=0 \
    RAY_SERVE_PROXY_USE_GRPC=1 \
    RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH=1073741824 \
    no_grpc_proxy=0.0.0.0/0,::/0
