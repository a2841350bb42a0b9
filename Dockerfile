# Roost without its databases; docker-compose.yml adds them. docs/how-to/install.md says what the container needs.
FROM debian:bookworm-slim

COPY . /opt/roost
RUN /opt/roost/scripts/setup --no-databases && apt-get clean
ENV PATH=/opt/roost/.venv/bin:$PATH

VOLUME /var/lib/roost
EXPOSE 8000 2222
CMD ["roost", "up", "--host", "0.0.0.0"]
