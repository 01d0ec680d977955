# One image for the bot (`serve`, the default) and for a runner (`runner --server URL ...`).
ARG BASE=python:3.14-slim-trixie
FROM ${BASE}

RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git tini valkey-server \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /src/
COPY bot /src/bot
COPY handlers /src/handlers
COPY runners /src/runners
RUN python3 -m venv /opt/dukou \
    && /opt/dukou/bin/pip install --no-cache-dir /src \
    && rm -rf /src \
    && useradd --uid 10001 --key HOME_MODE=0700 --create-home --home-dir /var/lib/dukou dukou

ENV PATH=/opt/dukou/bin:$PATH DUKOU_CONFIG=/etc/dukou/config.yaml
USER 10001
WORKDIR /var/lib/dukou
VOLUME /var/lib/dukou
EXPOSE 8080
ENTRYPOINT ["tini", "--", "dukou"]
CMD ["serve"]
