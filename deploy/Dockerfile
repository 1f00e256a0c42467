# From the repository's root: docker build -f deploy/Dockerfile -t deadreckon:0.5.1 .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY agents agents
COPY api api
COPY cluster cluster
COPY console console
COPY core core
COPY history history
COPY schemas schemas
COPY simulation simulation
COPY streams streams
RUN python -m venv /opt/deadreckon && /opt/deadreckon/bin/pip install --no-cache-dir -c constraints.txt '.[devices]'

# There is no Java here, so every role needs --broker or DEADRECKON_BROKER.
FROM python:3.11-slim
RUN useradd --uid 10001 --home-dir /var/lib/deadreckon --create-home deadreckon
COPY --from=build /opt/deadreckon /opt/deadreckon
ENV PATH=/opt/deadreckon/bin:$PATH PYTHONUNBUFFERED=1
# With an arena for each thread, a restore could not use the memory of the rows that it has read.
ENV MALLOC_ARENA_MAX=1
USER 10001
WORKDIR /var/lib/deadreckon
EXPOSE 8080
ENTRYPOINT ["deadreckon"]
CMD ["--help"]
