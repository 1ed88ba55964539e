class CreateShop < ActiveRecord::Migration[6.1]
  def change
    create_table(:orders) { |t| t.text :item }
    create_table :wallets do |t|
      t.bigint :cents, null: false, default: 0
      t.timestamps
    end
  end
end
