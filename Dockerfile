# This image has never been built or run. scripts/check-deploy parses this file and runs ShellCheck on its commands.

FROM rust:1.94-trixie AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /out

FROM debian:trixie-slim AS base
# curl also serves health checks. The SSH client is for module sources.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git git-lfs openssh-client tini \
    && rm -rf /var/lib/apt/lists/*

FROM base AS tofu
ARG TOFU_VERSION=1.11.5
ARG TOFU_RELEASES=https://github.com/opentofu/opentofu/releases/download
WORKDIR /download
# Debian and OpenTofu have the same names for amd64 and arm64.
RUN archive="tofu_${TOFU_VERSION}_linux_$(dpkg --print-architecture).tar.gz" \
    && release="${TOFU_RELEASES}/v${TOFU_VERSION}" \
    && curl --fail --silent --show-error --location --output "$archive" "$release/$archive" \
    && curl --fail --silent --show-error --location --output sums "$release/tofu_${TOFU_VERSION}_SHA256SUMS" \
    && grep " $archive\$" sums >sum \
    && sha256sum --check --strict sum \
    && tar --extract --gzip --no-same-owner --file "$archive" tofu

FROM base
RUN groupadd --gid 10001 planwire \
    && useradd --uid 10001 --gid 10001 --create-home --shell /usr/sbin/nologin planwire \
    && install --directory --owner 10001 --group 10001 --mode 700 /var/lib/planwire
COPY --from=tofu /download/tofu /usr/local/bin/tofu
COPY --from=build /out/bin/planwire /usr/local/bin/planwire

# These apply only without a configuration file. With one, set `listen` and `data_dir` in it.
ENV PLANWIRE_LISTEN=0.0.0.0:4141
ENV PLANWIRE_DATA_DIR=/var/lib/planwire
USER 10001:10001
WORKDIR /var/lib/planwire
VOLUME /var/lib/planwire
EXPOSE 4141
# Engines run detached, so something has to reap them. tini passes a signal to the server alone, which then drains.
ENTRYPOINT ["tini", "--", "planwire"]
CMD ["serve"]
