# Build from the repository's root: docker build -f deploy/Dockerfile -t nbstream .
FROM python:3.12-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY nbstream nbstream
COPY worker worker
RUN python -m venv --without-pip /opt/nbstream \
    && pip --python /opt/nbstream/bin/python install --no-cache-dir .

FROM python:3.12-slim
COPY --from=build /opt/nbstream /opt/nbstream
ENV PATH=/opt/nbstream/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home nbstream
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
WORKDIR /home/nbstream
# No shell in between: SIGTERM reaches the worker, which finishes its batch and leaves the group.
ENTRYPOINT ["nbstream"]
CMD ["worker"]
