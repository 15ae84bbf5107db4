# From the top of the repository: docker build -f packaging/Dockerfile -t multiproc-exporter .
FROM debian:12 AS build
COPY . /src
RUN mkdir /unpacked && tar -xf "$(/src/scripts/package tarball)" -C /unpacked --strip-components=1 &&\
    mkdir -p -m 1777 /writable/state

FROM scratch
COPY --from=build /unpacked/bin /usr/bin
COPY --from=build /unpacked/share/doc/multiproc-exporter/licenses /usr/share/doc/multiproc-exporter/licenses
COPY --from=build /unpacked/share/multiproc-exporter /usr/share/multiproc-exporter
COPY --from=build /src/config/config.yaml /etc/multiproc-exporter/config.yaml
COPY --from=build /writable /var/lib
ENV PATH=/usr/bin STATE_DIRECTORY=/var/lib/state
# Run it as the application's user: a lease on one's own files needs no capability.
USER 1000:1000
EXPOSE 10190
ENTRYPOINT ["multiproc-exporter"]
CMD ["serve", "/metrics", "--web.listen-address=:10190"]
