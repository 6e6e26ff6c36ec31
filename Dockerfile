FROM python:3.11-slim

# PyPI's torch for Linux brings gigabytes of CUDA. Empty means pip's own index.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/choicerank/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/choicerank \
    && pip install ${TORCH_INDEX:+--index-url $TORCH_INDEX} torch==2.13.0

# Copied by name, so that a user's own releases, data and events stay out of the image.
WORKDIR /build
COPY pyproject.toml README.md ./
COPY choicerank choicerank
COPY service service
COPY training training
COPY models_store/demo models_store/demo
# An image that retrains needs the extra `train` too.
ARG EXTRAS=postgres,s3
RUN pip install ".[$EXTRAS]" && install -d -o 10001 -g 10001 /data

USER 10001:10001
WORKDIR /data
ENV CHOICERANK_HOST=0.0.0.0 CHOICERANK_PORT=8000 CHOICERANK_STORE=/data/models_store \
    XDG_CACHE_HOME=/data/cache
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s CMD python -c "import http.client, sys; \
    c = http.client.HTTPConnection('127.0.0.1', $CHOICERANK_PORT, timeout=5); \
    c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"
ENTRYPOINT ["choicerank"]
CMD ["serve"]
