# The server and the role come from the PG* variables.
test:
  adapter: postgresql
  database: <%= ENV["PGDATABASE"] %>
  pool: 10
