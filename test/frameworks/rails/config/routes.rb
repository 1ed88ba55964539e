Rails.application.routes.draw do
  match "orders", to: "orders#create", via: %i[post put]
end
