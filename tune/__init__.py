"""The lambda sweep and the choice of the champion."""
