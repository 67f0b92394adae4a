# Any image that has trimtab installed will do.
ARG BASE=trimtab:latest
FROM $BASE
WORKDIR /app
COPY backups.py monitoring.py ./
