# Migrates, loads each kind of dump into an empty database, and prints whether "shop" can use keys there.
# Usage: schemas.rb [bare], where "bare" stops before a step that can't work without the initializer.
require_relative "../config/environment"

Rails.application.load_tasks
ActiveRecord::Migration.verbose = false

def rake(*names)
  Rake::Task.tasks.each(&:reenable)
  names.each { |name| Rake::Task[name].invoke }
end

def show(name)
  PG.connect(user: "shop") { |db| puts "#{name}: #{db.exec("SELECT idempotency.once('s', 'k')").getvalue(0, 0)}" }
rescue PG::ServerError => error
  puts "#{name}: #{error.result.error_field(PG::PG_DIAG_SQLSTATE)}"
end

def use_dump(format, settings)
  ActiveRecord::Base.schema_format = format
  ActiveRecord::Base.configurations = { test: Rails.configuration.database_configuration["test"].merge(settings) }
end

DUMPS = {
  "structure.sql" => [:sql, {}],
  "structure.sql with a search path" => [:sql, { "schema_search_path" => "public" }],
  "schema.rb" => [:ruby, {}]
}.freeze

rake "db:purge", "db:migrate"
show "migration"

dumps = DUMPS.to_h do |name, options|
  use_dump(*options)
  rake "db:schema:dump"
  [name, File.read("db/#{name.split.first}")]
end

dumps.each do |name, text|
  use_dump(*DUMPS[name])
  # A dump of chosen schemas creates "public", which a new database already has.
  File.write("db/#{name.split.first}", text.sub("CREATE SCHEMA public;", ""))
  rake "db:purge", "db:schema:load"
  show name
end

exit if ARGV[0] == "bare"

# The extension's line, as Rails 8.1 writes it.
File.write("db/schema.rb", dumps["schema.rb"].sub('"idempotency"', '"idempotency.idempotency"'))
rake "db:test:prepare"
show "db:test:prepare"
