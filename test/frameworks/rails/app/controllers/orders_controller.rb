# The shop that WrappedShop.pm describes.
class OrdersController < ActionController::API
  User = Struct.new(:id)

  include Idempotent
  around_action :idempotently, only: :create

  def create
    order = Order.create!(item: "lamp")

    case (step = request.headers["X-Then"])
    when "raise" then raise "The handler failed"
    when "params" then order.update!(item: params[:item])
    when "empty" then return head 204
    when /\A\d+\z/ then return head step.to_i
    when /\AID/ then Idempotency.query("SELECT raise_sqlstate($1)", step)
    when "wait" then Idempotency.query("SELECT 1 FROM pg_advisory_xact_lock(1)")
    when "rescue" then return rescue_an_error
    when "lease"
      fence = Idempotency.query("SELECT fence FROM idempotency.lease('charges', 'c-1', '1 minute')").first["fence"]
      Idempotency.query("SELECT idempotency.complete('charges', 'c-1', fence => $1)", fence)
    when "joined", "savepoint"
      Order.transaction(requires_new: step == "savepoint") do
        Order.create!(item: step)
        raise ActiveRecord::Rollback
      end
    end
    response.location = "/orders/#{order.id}"
    send_data "#{order.id} ".b + request.raw_post.to_s.b, status: 201, type: request.media_type
  end

  private

  def current_user
    User.new(request.headers["X-User"])
  end

  def rescue_an_error
    Idempotency.query("SELECT 1 / 0")
  rescue ActiveRecord::StatementInvalid
    head 403
  end
end
