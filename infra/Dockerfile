# From the repository's root: docker build --platform linux/amd64 -f infra/Dockerfile -t memscan:0.1.0 .
# One image serves the head and both kinds of worker. The wheels bring CUDA's libraries, and the node its driver.
FROM python:3.11.14-slim-bookworm

ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore \
    HF_HOME=/opt/huggingface HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1

COPY infra/requirements.txt /opt/memscan/requirements.txt
RUN pip install --no-deps --requirement /opt/memscan/requirements.txt

COPY README.md pyproject.toml /opt/memscan/
COPY pipeline /opt/memscan/pipeline
RUN pip install --no-deps /opt/memscan && pip check

# The weights of the default backbones, and of any other timm names given here, separated by spaces.
ARG BACKBONES=""
COPY infra/fetch_weights.py /opt/memscan/
RUN python /opt/memscan/fetch_weights.py ${BACKBONES} && chmod -R a+rX "${HF_HOME}"

# Unless this file exists, Ray asks three cloud metadata addresses at start, even with usage statistics off.
RUN useradd --create-home --uid 10001 --user-group memscan && echo '{}' > /home/memscan/ray_bootstrap_config.yaml

ENV HOME=/home/memscan \
    HF_HUB_OFFLINE=1 \
    AWS_EC2_METADATA_DISABLED=true \
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled RAY_GRAFANA_HOST=DISABLED \
    RAY_AUTH_MODE=token \
    NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PYTHONUNBUFFERED=1

USER 10001:10001
WORKDIR /home/memscan
CMD ["memscan", "--help"]
