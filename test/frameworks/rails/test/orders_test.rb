# In each class, two tests use the same key.
require "test_helper"

module OrderTests
  extend ActiveSupport::Concern

  included do
    %w[first second].each do |name|
      test name do
        post "/orders", headers: { "Idempotency-Key" => self.class.name, "X-User" => "1" }
        assert_response 201
        assert Order.exists?(response.body.to_i), "the order is missing"
      end
    end
  end
end

class TruncatingTest < ActionDispatch::IntegrationTest
  include OrderTests
  self.use_transactional_tests = false
  teardown { Order.connection.truncate("orders") }
end

class TransactionalTest < ActionDispatch::IntegrationTest
  include OrderTests

  test "a lease needs the setting" do
    charge = "SELECT idempotency.complete('charges', 'test', 'true', fence) FROM idempotency.lease('charges', 'test', '1 minute')"
    error = assert_raises(ActiveRecord::StatementInvalid) { Order.transaction { Idempotency.query(charge) } }
    assert_equal "ID009", error.cause.result.error_field(PG::PG_DIAG_SQLSTATE)

    Idempotency.query("SET idempotency.require_committed_lease = off")
    assert_equal [["true"]], Idempotency.query(charge).rows
  end
end
