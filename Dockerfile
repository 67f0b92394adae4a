FROM python:3.11-slim AS build
COPY . /src
RUN pip install --no-cache-dir --prefix /installed "/src[edge,initializers,tasks,tuning,demo]"

FROM python:3.11-slim
COPY --from=build /installed /usr/local
USER 65532:65532
ENTRYPOINT ["trimtab"]
CMD ["manager"]
