# The default sandbox image. pitwall itself needs only bash and git; the rest is for the agent.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN apt-get update \
  && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    bash ca-certificates curl git less make nodejs npm procps python3 \
  && rm -rf /var/lib/apt/lists/*
