"""Skills: instructions that an agent loads only when it needs them."""

from .shelf import SkillShelf
from .skill import LoadedSkill, Skill, SkillSource, file_digests, find_skills, load_skill

__all__ = [
    "LoadedSkill",
    "Skill",
    "SkillShelf",
    "SkillSource",
    "file_digests",
    "find_skills",
    "load_skill",
]
