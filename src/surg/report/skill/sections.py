"""The report of a skill study, in the order in which a reader asks."""

from surg.evaluate.skill.results import SkillResults
from surg.report.names import Names
from surg.report.parts import Section
from surg.report.skill import about_models, about_people, about_training
from surg.report.skill.first_screen import first_screen
from surg.report.skill.progress import progress
from surg.runs.store import RunStore
from surg.train.refits import Refits


def skill_sections(
    results: SkillResults, refits: Refits | None, store: RunStore, names: Names
) -> list[Section]:
    """A section that has nothing to say is left out."""
    pass_mark = store.study.settings.standard.total
    blocks = {
        "The evidence on new trainees": about_models.grounds(results),
        "The evidence on next attempts": about_models.next_attempts(results),
        "What was declined": about_models.declined(results, names),
        "Results": about_models.result_tables(results),
        "Predicted and rated scores": about_models.errors(results, names),
        "How well do the raters agree?": about_people.raters(results, names),
        "Seen and unseen trainees": about_training.seen_and_unseen(results, refits),
        "Would more videos help?": about_training.more_videos(results, refits),
        "Each trainee's progress": progress(results, pass_mark, names),
        "What does the video add to the comments?": about_people.comments(results, names),
        "Training curves": about_training.curves(results),
        "Where the key frames fell": about_training.key_frames(results, store.cache, names),
    }
    first = list(first_screen(results, pass_mark))
    answer = Section("Can a model score a new trainee?", first, is_answer=True)
    details = [Section(title, list(blocks[title])) for title in blocks]
    return [answer, *(section for section in details if section.blocks)]
