# Makes the page's keyed writes and falls into its traps, and prints what happens.  Usage: calls.rb EDITION
require_relative "../config/environment"

# The executor turns the query cache on, as it does for a request or a job.
def show(name, *calls)
  answers = Rails.application.executor.wrap do
    calls.map do |call|
      call.call.to_json
    rescue ActiveRecord::StatementInvalid => error
      error.cause.result.error_field(PG::PG_DIAG_SQLSTATE)
    rescue ActiveRecord::RecordNotFound
      "RecordNotFound"
    end
  end
  puts "#{name}: #{answers.join(' ')}"
end

def db = ApplicationRecord.connection
def balance(id) = -> { Wallet.find(id).cents }
def value(sql, *values) = Idempotency.query(sql, *values).rows.dig(0, 0)

def post(step, body = "{}")
  headers = { "HTTP_IDEMPOTENCY_KEY" => step, "HTTP_X_USER" => "1", "HTTP_X_THEN" => step }
  Rack::MockRequest.new(Rails.application).post("/orders", input: body, "CONTENT_TYPE" => "application/json", **headers).status
end

# Locks the wallet until all six wait, one for the row and the others for the key.
def together(id, &call)
  threads = Wallet.transaction do
    Wallet.lock.find(id)
    Array.new(6) { Thread.new { Rails.application.executor.wrap(&call) } }.tap do |started|
      sleep 0.01 while started.all?(&:alive?) && value("SELECT count(*) FROM pg_locks WHERE NOT granted") < 6
    end
  end
  threads.map(&:value)
end

(1..3).each { |id| Wallet.create!(id: id) }

show "once, six at a time", -> { together(1) { Wallet.refund_with_once("o-1", 1, 500) }.count(true) }, balance(1)
show "once with another amount", -> { Wallet.refund_with_once("o-1", 1, 900) }, balance(1)
show "once with no wallet, then with one",
     -> { Wallet.refund_with_once("o-2", 9, 5) }, -> { Wallet.refund_with_once("o-2", 1, 5) }, balance(1)
show "once that fails in an outer transaction", lambda {
  Wallet.transaction { suppress(ActiveRecord::RecordNotFound) { Wallet.refund_with_once("o-3", 9, 5) } }
}, -> { value("SELECT state FROM idempotency.lookup('refunds', 'o-3')") }

show "once through select_value", *[-> { db.select_value("SELECT idempotency.once('s', 'a')") }] * 2
show "once through find_by_sql", *[-> { Order.find_by_sql("SELECT idempotency.once('s', 'b')").first.once }] * 2
show "once through query", *[-> { value("SELECT idempotency.once('s', 'c')") }] * 2

add = ->(key) { "SELECT applied FROM idempotency.increment('s', '#{key}', 'wallets', '{\"id\": 3}', '{\"cents\": 1}')" }
show "a read after a write through select_value", balance(3), -> { db.select_value(add["d"]) }, balance(3)
show "a read after a write through query", balance(3), -> { value(add["e"]) }, balance(3)

show "an escaped zero as jsonb", -> { value("SELECT idempotency.once('s', 'f', $1)", '{"text": "a\u0000"}') }
show "half a pair as jsonb", -> { value("SELECT idempotency.once('s', 'f', $1)", '{"text": "a\ud83d"}') }

show "a lease in a transaction that fails", lambda {
  Wallet.transaction do
    value("SELECT fence FROM idempotency.lease('charges', 'l-1', '1 minute')")
    Wallet.find(9)
  end
}, -> { value("SELECT state FROM idempotency.lookup('charges', 'l-1')") }

%w[joined savepoint].each do |step|
  show "a rollback in the action, #{step}", -> { post(step) }, -> { Order.where(item: step).count }
end
show "half a pair in params, then a whole one",
     *['\ud83d', '\ude00', '\ud83d\ude00'].map { |text| -> { post("params", %({"item": "#{text}"})) } }
show "a failed action in an outer transaction", lambda {
  before = Order.count
  [Order.transaction { post("400") }, Order.count - before]
}

show "keyed", balance(2), *[-> { Wallet.refund("k-1", 2, 500) }] * 2, balance(2)
exit if ARGV[0] == "plain"

show "keyed, six at a time", -> { together(2) { Wallet.refund("k-2", 2, 1) } }, balance(2)
show "keyed with another amount", -> { Wallet.refund("k-1", 2, 900) }
show "keyed with no wallet, then with one", -> { Wallet.refund("k-3", 9, 1) }, -> { Wallet.refund("k-3", 2, 1) }

keyed = ->(key) { Wallet.where("idempotency.keyed('wallets', ?)", key) }
show "keyed with a time and no request", *[-> { keyed["time"].update_all(updated_at: Time.current) }] * 2
show "keyed with limit, update and destroy_all",
     -> { keyed["x"].limit(1).update_all(cents: 0) },
     -> { keyed["x"].update(cents: 0) }, -> { keyed["x"].destroy_all }, balance(2)
show "keyed delete_all", *[-> { keyed["delete"].where(id: 3).delete_all }] * 2, -> { Wallet.count }

insert = "INSERT INTO orders (id, item) VALUES ($1, 'keyed') RETURNING id, idempotency.keyed('orders', $2)"
show "keyed insert", *[-> { Idempotency.query(insert, 1000, "i-1").rows }] * 2

%w[m-1 m-2 m-3 m-4].each { |key| value("SELECT submitted FROM idempotency.submit('mail', $1)", key) }
take = "SELECT key FROM idempotency.take('mail', '1 minute')"
show "take through select_all", *[-> { db.select_all(take).first["key"] }] * 3
show "take through query", *[-> { value(take) }] * 3
