import asyncio
import os

from alembic import context

from shop.models import Base, async_engine, engine


def migrate(connection):
    context.configure(connection=connection)
    context.run_migrations()
    Base.metadata.create_all(connection)


async def migrate_async():
    async with async_engine.begin() as connection:
        await connection.run_sync(migrate)


if os.environ["DRIVER"] == "asyncpg":
    asyncio.run(migrate_async())
else:
    with engine.begin() as connection:
        migrate(connection)
