# From the repository's root:
#   docker build -f deploy/image/Dockerfile -t oddear:panns .
#   docker build -f deploy/image/Dockerfile -t oddear:texture --target texture .

# The full image has the compiler that a dependency with no wheel for this processor needs.
FROM python:3.14-trixie AS install
COPY LICENSE NOTICE.md README.md constraints.txt pyproject.toml /source/
COPY streams /source/streams
ENV PIP_CONSTRAINT=/source/constraints.txt
RUN python -m venv /opt/oddear && /opt/oddear/bin/pip install --no-cache-dir /source

# torch stays in this stage; only the converted graph leaves it.
FROM install AS convert
ARG ODDEAR_MODEL_MIRROR
RUN /opt/oddear/bin/pip install --no-cache-dir "/source[panns]"
RUN /opt/oddear/bin/oddear models fetch panns --cache-dir /models \
    && rm /models/downloads/*.pth \
    && chmod -R a+rX /models

FROM python:3.14-slim-trixie AS texture
RUN useradd --uid 10001 --gid 0 --home-dir /tmp --no-create-home oddear \
    && install -d -o oddear -g 0 -m 0770 /data /models /secrets
COPY --from=install /opt/oddear /opt/oddear
COPY deploy/image/passwords.py /opt/oddear/passwords.py
# UMAP will not import unless numba has somewhere to write.
ENV PATH=/opt/oddear/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    ODDEAR_CACHE_DIR=/models \
    ODDEAR_EMBEDDER=texture
USER 10001:0
ENTRYPOINT ["oddear"]
CMD ["--help"]

FROM texture AS panns
COPY --from=convert /models /models
ENV ODDEAR_EMBEDDER=panns
