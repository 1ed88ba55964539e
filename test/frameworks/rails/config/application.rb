require "rails"
require "active_record/railtie"
require "action_controller/railtie"
require "rails/test_unit/railtie"

module Shop
  class Application < Rails::Application
    config.root = File.expand_path("..", __dir__)
    config.load_defaults Rails::VERSION::STRING.to_f
    config.api_only = true
    config.cache_classes = true
    config.eager_load = false
    config.secret_key_base = "test"
  end
end
