# Usage: server.rb PORT
require_relative "../config/environment"
require "rack/handler/webrick"

Rack::Handler::WEBrick.run(Rails.application, Host: "127.0.0.1", Port: ARGV[0], AccessLog: []) do |server|
  puts "http://127.0.0.1:#{server.config[:Port]}"
  $stdout.flush
end
