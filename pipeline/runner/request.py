"""A requested run, validated as far as possible before the numerical libraries are imported."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.artifacts import provenance
from pipeline.config.compose import compose_config
from pipeline.config.override_parser import split_override, unquote
from pipeline.config.schema import Settings
from pipeline.runner.load_run import open_recorded_run, resolve_data_paths
from pipeline.tracking.run_names import RunName, build_run_name, validate_tracking_names


@dataclass(frozen=True)
class RunRequest:
    """The settings of one run, and the key=value overrides that produced them."""

    settings: Settings
    overrides: Sequence[str] = ()
    swept_overrides: Sequence[str] = ()  # Those that differ between the runs of a multirun.

    @classmethod
    def from_overrides(
        cls, overrides: Sequence[str], swept_overrides: Sequence[str] = ()
    ) -> RunRequest:
        """Build a request. Raises `InputError` for an invalid setting, data path or name."""
        settings = resolve_settings(overrides)
        provenance.get_data_files(settings.data)
        validate_tracking_names(settings.tracking)
        return cls(settings, overrides, swept_overrides)

    def get_run_name(self) -> RunName:
        """Return the run's name in MLflow."""
        return build_run_name(self.settings, self.overrides, self.swept_overrides)


def resolve_settings(overrides: Sequence[str]) -> Settings:
    """Apply `overrides` to conf/ or, with from=RUN, to the settings of that run."""
    values = dict(map(split_override, overrides))
    if "from" not in values:
        return Settings.parse(compose_config(overrides))
    with open_recorded_run(unquote(values["from"])) as base_run:
        base = resolve_data_paths(base_run, skipped_keys=values.keys())
    # The run may be a colleague's, so neither its cluster nor its registry names are inherited.
    base = base.replace_section("compute", backend="threads", address=None)
    base = base.replace_section("tracking", register_as=None, alias=None)
    remaining = [override for override in overrides if split_override(override)[0] != "from"]
    return Settings.parse(compose_config(remaining, base))
