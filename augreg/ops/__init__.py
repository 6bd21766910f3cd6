"""Operations, and the data that passes from planning to the back ends."""
