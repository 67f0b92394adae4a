FROM python:3.11-slim AS wheel
COPY . /src
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /src

# The manager and the agents: `docker build --target slim`.
FROM python:3.11-slim AS slim
COPY --from=wheel /wheel /opt/trimtab
# kubernetes-asyncio takes 50 MB, and serves only a kubeconfig that has an `auth-provider`.
RUN export PYTHONDONTWRITEBYTECODE=1 \
    && pip install --no-cache-dir "$(ls /opt/trimtab/*.whl)[agent]" \
    && pip uninstall --yes kubernetes-asyncio
# Any uid may run it, so none can count on a home or a name of its own.
ENV HOME=/tmp USER=trimtab PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["trimtab"]
CMD ["manager"]

# The default, which also has what workers, initializers, queries and searches need.
FROM slim AS full
USER 0
RUN pip install --no-cache-dir "$(ls /opt/trimtab/*.whl)[edge,initializers,tasks,tuning,demo]"
USER 65532:65532
