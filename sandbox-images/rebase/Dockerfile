# Moves the toolchain of an old official image onto a Debian that still has packages. The result is the base of a
# language's image. pitwall appends the old image's variables.
ARG OLD
ARG BASE=debian:bookworm-slim

FROM ${OLD} AS old
# The libraries that the toolchain was linked with, such as an old Python's OpenSSL 1.1.
RUN mkdir -p /opt /old-libraries \
  && find /usr/local -type f \( -perm -u+x -o -name '*.so*' \) -exec ldd {} + 2> /dev/null \
    | awk '$2 == "=>" && $3 ~ /^\/(usr\/)?lib/ { print $3 }' | sort -u | xargs -r cp -L -t /old-libraries

FROM ${BASE}
COPY --from=old /usr/local /usr/local
COPY --from=old /opt /opt
COPY --from=old /old-libraries /usr/local/lib/old
# Debian's own copy of a library wins, also one that is installed later, as this folder is listed last.
RUN ldconfig -p | awk '{ print "/usr/local/lib/old/" $1 }' | xargs rm -f \
  && echo /usr/local/lib/old > /etc/ld.so.conf.d/zz-old.conf \
  && ldconfig

# The official Python image has these for its time zones and its names of ports and protocols.
RUN apt-get update \
  && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends netbase tzdata \
  && rm -rf /var/lib/apt/lists/*
