"""The report stage: render the figures and the HTML report."""

from pipeline.artifacts.stage_writer import StageWriter
from pipeline.report.page import write_report
from pipeline.stages.context import StageContext


def run(context: StageContext, writer: StageWriter) -> str:
    return write_report(context.run, writer)
