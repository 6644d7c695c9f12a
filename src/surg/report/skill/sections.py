"""The report of a skill study, in the order in which a reader asks."""

from surg.cache import Cache
from surg.evaluate.skill.results import SkillResults
from surg.report.names import Names
from surg.report.parts import Section
from surg.report.skill import about_models, about_people, about_training
from surg.train.refits import Refits


def skill_sections(
    results: SkillResults, refits: Refits | None, cache: Cache, names: Names
) -> list[Section]:
    """A section that has nothing to say is left out."""
    blocks = {
        "Can a model score a new trainee?": about_models.answer(results),
        "Results": about_models.result_tables(results),
        "Predicted and rated scores": about_models.errors(results, names),
        "How well do the raters agree?": about_people.raters(results, names),
        "Seen and unseen trainees": about_training.seen_and_unseen(results, refits),
        "Would more videos help?": about_training.more_videos(results, refits),
        "Each trainee's progress": about_people.progress(results, names),
        "What does the video add to the comments?": about_people.comments(results, names),
        "Training curves": about_training.curves(results),
        "Where the key frames fell": about_training.key_frames(results, cache, names),
    }
    sections = [Section(title, list(blocks[title])) for title in blocks]
    return [section for section in sections if section.blocks]
