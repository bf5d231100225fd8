"""Skills: instructions that an agent loads only when it needs them."""

from .shelf import SkillShelf
from .skill import LoadedSkill, Skill, SkillSource, load_skill

__all__ = ["LoadedSkill", "Skill", "SkillShelf", "SkillSource", "load_skill"]
