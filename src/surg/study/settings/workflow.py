"""The tasks, labels and splits of a workflow study."""

from surg.study.settings.base import Section


class WorkflowSettings(Section):
    pass
