ARG PYTHON_IMAGE=docker.io/library/python:3.11-slim-bookworm
ARG RUST_IMAGE=docker.io/library/rust:1.95-slim-bookworm

FROM ${RUST_IMAGE} AS rust

# Built on the final image's base, so that the encoder links against the C library it will run with.
FROM ${PYTHON_IMAGE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
WORKDIR /src
COPY requirements-dev.txt ./
RUN python -m venv /opt/tools \
    && /opt/tools/bin/pip install --constraint requirements-dev.txt setuptools setuptools-rust
COPY . .
RUN cargo fetch --locked --manifest-path native/Cargo.toml \
    && /opt/tools/bin/pip wheel --verbose --no-build-isolation --no-deps --wheel-dir /wheels .
RUN python -m venv --without-pip /opt/mongezium \
    && /opt/tools/bin/pip --python /opt/mongezium/bin/python install --constraint requirements-dev.txt \
        "$(echo /wheels/*.whl)[all]"

FROM ${PYTHON_IMAGE}
RUN groupadd --gid 10001 mongezium \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp --shell /usr/sbin/nologin mongezium \
    && install --directory --owner 10001 --group 10001 /var/lib/mongezium
COPY --from=build /opt/mongezium /opt/mongezium
ENV PATH=/opt/mongezium/bin:$PATH MONGEZIUM_ENCODER=native PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
WORKDIR /etc/mongezium
# A number, because Kubernetes cannot tell that a name is not root.
USER 10001:10001
# pip treats the encoder as optional, so a Rust error would otherwise go unnoticed.
RUN python -c "import mongezium.codec._native"
EXPOSE 8083
ENTRYPOINT ["mongezium"]
CMD ["run", "--host", "0.0.0.0"]
