# From the top of the checkout:
#   docker build -f docker/Dockerfile --target cpu  -t recon:0.1.0 .
#   docker build -f docker/Dockerfile --target cuda -t recon:0.1.0-cuda .
ARG BASE=debian:12-slim

FROM ${BASE} AS source
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl
# All that the programs need of a system: the C library, the authorities, a user and two directories.
RUN mkdir -p /system/tmp /system/var/cache/recon /system/etc && chmod 1777 /system/tmp && \
    chown 65532:65532 /system/var/cache/recon && \
    echo 'recon:x:65532:65532::/var/cache/recon:/sbin/nologin' >/system/etc/passwd && \
    cp --parents --dereference /lib64/ld-linux-x86-64.so.2 /etc/ssl/certs/ca-certificates.crt /system && \
    for name in c.so.6 dl.so.2 m.so.6 pthread.so.0 resolv.so.2 rt.so.1 util.so.1; do \
      cp --parents --dereference "/lib/x86_64-linux-gnu/lib$name" /system; \
    done
WORKDIR /recon
COPY . .

FROM source AS build-cpu
RUN RECON_LIBTORCH=cpu ./dev install /opt/recon --component Programs

FROM source AS build-cuda
RUN RECON_LIBTORCH=cuda ./dev install /opt/recon --component Programs

FROM scratch AS runtime
COPY --from=source /system /
# The server refuses this address until it is given TLS and authentication, or RECON_INSECURE=1.
ENV PATH=/opt/recon/bin HF_HOME=/var/cache/recon \
    RECON_LISTEN=0.0.0.0:50051 RECON_HEALTH_LISTEN=0.0.0.0:50052 RECON_METRICS_LISTEN=0.0.0.0:9464
USER 65532:65532
VOLUME /var/cache/recon
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --start-period=10m \
    CMD ["recon", "health", "--server", "127.0.0.1:50052", "--timeout", "5"]
ENTRYPOINT ["recon-server"]

FROM runtime AS cuda
# Where container runtimes put the driver's libraries.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/lib64 \
    RECON_DEVICE=cuda
COPY --from=build-cuda /opt/recon /opt/recon

FROM runtime AS cpu
COPY --from=build-cpu /opt/recon /opt/recon
