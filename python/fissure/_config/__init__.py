"""From a config file, or the arguments of `fissure.run`, to a `Job`."""

from fissure._bind.plugins import Context, build_plugin
from fissure._config.load import Config, job_from_arguments, load_config, load_job
from fissure._config.schema import config_schema

__all__ = [
    "Config",
    "Context",
    "build_plugin",
    "config_schema",
    "job_from_arguments",
    "load_config",
    "load_job",
]
