"""Skills: instructions that an agent loads only when it needs them."""

from .files import file_digests
from .shelf import SkillShelf
from .skill import LoadedSkill, Skill, SkillSource, find_skills, load_skill

__all__ = [
    "LoadedSkill",
    "Skill",
    "SkillShelf",
    "SkillSource",
    "file_digests",
    "find_skills",
    "load_skill",
]
