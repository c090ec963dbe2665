"""Agents for finite observation spaces."""

from sb3_explore.agents.tabular.bpi_ucbvi import BPIUCBVI
from sb3_explore.agents.tabular.ids import IDS
from sb3_explore.agents.tabular.optql import OptQL
from sb3_explore.agents.tabular.psrl import PSRL
from sb3_explore.agents.tabular.reward_free import RFUCRL, RFExpress
from sb3_explore.agents.tabular.ucbvi import UCBVI
from sb3_explore.agents.tabular.ucrl2 import UCRL2

__all__ = ["BPIUCBVI", "IDS", "PSRL", "RFUCRL", "UCBVI", "UCRL2", "OptQL", "RFExpress"]
