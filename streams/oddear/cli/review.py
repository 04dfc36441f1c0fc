"""`oddear review`"""

import logging
from pathlib import Path

import click

from oddear.cli.options import with_settings
from oddear.embed.settings import ModelSettings
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.settings import SeparateSettings
from oddear.review.settings import ReviewSettings


@click.command()
@click.argument(
    "events", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@with_settings(
    review=ReviewSettings, kafka=KafkaSettings, separate=SeparateSettings, models=ModelSettings
)
def command(
    events: Path | None,
    review: ReviewSettings,
    kafka: KafkaSettings,
    separate: SeparateSettings,
    models: ModelSettings,
) -> None:
    """Serve the review site: listen to the oddest clips, label them, and see how right they were.

    EVENTS is the output of `oddear scan --format jsonl`. Without it, the site follows Kafka, and
    labels teach the running detector.
    """
    from oddear.review.serve import serve

    logging.basicConfig(format="%(message)s")
    serve(review, events=events, kafka=kafka, separate=separate, models=models)
