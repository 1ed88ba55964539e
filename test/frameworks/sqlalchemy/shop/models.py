import os

from sqlalchemy import CheckConstraint, Column, Integer, Text, create_engine
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import declarative_base
from sqlalchemy.pool import NullPool

ADDRESS = "{PGUSER}@{PGHOST}:{PGPORT}/{PGDATABASE}".format_map(os.environ)

engine = create_engine(f"postgresql+psycopg2://{ADDRESS}")
# Each call runs in an event loop of its own, and a connection can't move to another.
async_engine = create_async_engine(f"postgresql+asyncpg://{ADDRESS}", poolclass=NullPool)
Base = declarative_base()


class Wallet(Base):
    __tablename__ = "shop_wallet"
    id = Column(Integer, primary_key=True)
    cents = Column(Integer, CheckConstraint("cents >= 0"))


class Payment(Base):
    __tablename__ = "shop_payment"
    id = Column(Integer, primary_key=True)
    receipt = Column(Text)
    cents = Column(Integer, CheckConstraint("cents >= 0"))
