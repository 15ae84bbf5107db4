# From the top of the repository: docker build -f packaging/Dockerfile -t multiproc-exporter .
FROM debian:12 AS build
COPY . /src
RUN cp "$(/src/scripts/package)" /multiproc-exporter.deb

FROM debian:12-slim
COPY --from=build /multiproc-exporter.deb /tmp/
RUN apt-get update \
 && apt-get install -y --no-install-recommends /tmp/multiproc-exporter.deb \
 && rm -rf /var/lib/apt/lists/* /tmp/multiproc-exporter.deb
# Run it as the application's user: a lease on one's own files needs no capability.
USER 1000:1000
EXPOSE 10190
ENTRYPOINT ["multiproc-exporter"]
CMD ["serve", "/metrics", "--web.listen-address=:10190"]
