"""The report of a skill study, in the order in which a reader asks."""

from surg.evaluate.skill import about_models, about_people, about_training
from surg.evaluate.skill.findings import Findings
from surg.report.parts import Section


def skill_sections(findings: Findings) -> list[Section]:
    sections = {
        "Can a model score a new trainee?": about_models.verdict,
        "Results": about_models.results,
        "Predicted and rated scores": about_models.errors,
        "How well do the raters agree?": about_people.raters,
        "Seen and unseen trainees": about_training.seen_gap,
        "Would more videos help?": about_training.more_videos,
        "Each trainee's progress": about_people.progress,
        "What does the video add to the comments?": about_people.comments,
        "Training curves": about_training.curves,
        "Where the key frames fell": about_training.key_frames,
    }
    return [
        Section(title, blocks) for title, make in sections.items() if (blocks := [*make(findings)])
    ]
